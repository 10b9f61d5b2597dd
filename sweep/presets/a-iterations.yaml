# [A] Figure 11: nPop and nIter, which are both `iterations`.
images: scans/
resize: [400, 400]       # the paper's size; remove it to keep yours
regions: 5
noise:
  gaussian: {mean: {from: 0.01, to: 0.3, steps: 20}, variance: 0.01}
  salt_pepper: {density: {from: 0.01, to: 0.3, steps: 20}}
  speckle: {variance: {from: 0.01, to: 0.3, steps: 20}}
methods:
  - {name: ga, encoding: centroids, iterations: [20, 50, 100, 150, 200]}
  - {name: pso, encoding: centroids, iterations: [20, 50, 100, 150, 200]}
