# [A]'s search over 500 random settings of nSel, nCross and nMut.
study: tuning            # it needs two subjects or more, because some are held out
images: scans/
resize: [400, 400]       # the paper's size; remove it to keep yours
regions: 5
methods:
  - {name: ga, encoding: centroids}   # untuned, it has the paper's choice: 0.2, 0.3 and 0.28
tuning:
  sampler: random        # or tpe, or grid
  trials: 500
  metric: fitness
  space:                 # shares that add up to more than 1 are scaled down
    selection: {from: 0.01, to: 0.5}   # nSel
    crossover: {from: 0.01, to: 0.5}   # nCross
    mutation: {from: 0.01, to: 0.5}    # nMut
