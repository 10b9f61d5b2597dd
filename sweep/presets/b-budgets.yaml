# [B] Figures 16-17: ABC at 50 x 100 and at 200 x 500.
images: scans/
resize: [300, 250]       # the paper's size; remove it to keep yours
regions: [4, 7, 10]
noise:
  gaussian: {mean: {from: 0.01, to: 0.2, steps: 20}, variance: 0.01}
  salt_pepper: {density: {from: 0.17, to: 0.33, steps: 20}}
  speckle: {variance: {from: 0.01, to: 0.2, steps: 20}}
  rician: {variance: {from: 0.02, to: 0.4, steps: 20}}
methods:
  - {name: abc, encoding: fuzzy, population: 50, iterations: 100}
  - {name: abc, encoding: fuzzy, population: 200, iterations: 500}
