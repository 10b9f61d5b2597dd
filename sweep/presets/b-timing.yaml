# [B] Tables 11-12: time on clean and noisy images.
study: timing
images: scans/
resize: [300, 250]       # the paper's size; remove it to keep yours
regions: [4, 7, 10]
repeats: 3
noise:                   # the middle of each of the paper's ranges
  gaussian: {mean: 0.1, variance: 0.01}
  salt_pepper: {density: 0.25}
  speckle: {variance: 0.1}
  rician: {variance: 0.2}
methods:                 # every search has 50 x 100; `segsweep methods` lists the other defaults
  - otsu                 # exact; the paper's one threshold per band is otsu_banded
  - kmeans
  - {name: abc, encoding: fuzzy}   # add `aggregate: true` for a neighbourhood step
  - ga
  - pso
  - dpso
  - fpso
