# [D]'s TPE search for MDPSO's six distance weights.
study: tuning
cases: scans/            # training cases only; the paper takes 40 slices
slices: 77
regions: 20              # the most clusters
methods:
  - {name: mdpso, min_clusters: 10, cluster_step: 2}
tuning:                  # paste the entry of best.yaml under a tumour study's `mdpso`
  sampler: tpe
  trials: 100
  metric: asa_dice
  space:
    spatial_weight: {from: 0, to: 5}
    spatial_scale: {from: 0, to: 5}
    flair_weight: {from: 0, to: 5}
    t1ce_weight: {from: 0, to: 5}
    t1_weight: {from: 0, to: 5}
    t2_weight: {from: 0, to: 5}
