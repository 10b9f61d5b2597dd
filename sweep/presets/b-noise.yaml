# [B] Figures 6-15 and Tables 3-10: seven methods, four noises, three region counts.
images: scans/
resize: [300, 250]       # the paper's size; remove it to keep yours
regions: [4, 7, 10]
noise:
  gaussian: {mean: {from: 0.01, to: 0.2, steps: 20}, variance: 0.01}
  salt_pepper: {density: {from: 0.17, to: 0.33, steps: 20}}
  speckle: {variance: {from: 0.01, to: 0.2, steps: 20}}
  rician: {variance: {from: 0.02, to: 0.4, steps: 20}}
methods:                 # every search has 50 x 100; `segsweep methods` lists the other defaults
  - otsu                 # exact; the paper's one threshold per band is otsu_banded
  - kmeans
  - {name: abc, encoding: fuzzy}   # add `aggregate: true` for a neighbourhood step
  - ga
  - pso
  - dpso
  - fpso
