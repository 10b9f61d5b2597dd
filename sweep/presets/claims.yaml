# What is behind the rankings of [A] and [B]: the search, the encoding, a neighbourhood step or the budget.
images: scans/
resize: [300, 250]
regions: [4, 10]
noise:                   # [B]'s four ranges
  gaussian: {mean: {from: 0.01, to: 0.2, steps: 5}, variance: 0.01}
  salt_pepper: {density: {from: 0.17, to: 0.33, steps: 5}}
  speckle: {variance: {from: 0.01, to: 0.2, steps: 5}}
  rician: {variance: {from: 0.02, to: 0.4, steps: 5}}
methods:
  - otsu
  - kmeans
  - fcm
  - kapur                # the exact optimum that the searches below are after
  - ga
  - {name: pso, iterations: [20, 100, 500]}
  - {name: pso, label: island pso, islands: 4}
  - {name: abc, encoding: fuzzy, aggregate: [false, true]}
  - {name: random, encoding: fuzzy, aggregate: true}
  - {name: ga, label: hybrid ga, encoding: centroids}
  - {name: pso, label: hybrid pso, encoding: centroids}
statistics: {baselines: [otsu, kmeans], metrics: [ssim, mse, dice, reference_dice]}
