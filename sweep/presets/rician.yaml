# Rician noise as scanners make it: sigma from 1% to 9% of the range. [B]'s is 14% to 63%.
images: scans/
regions: [4, 7, 10]
noise:
  rician: {variance: [0.0001, 0.0004, 0.0009, 0.0016, 0.0025, 0.0036, 0.0049, 0.0064, 0.0081]}
methods:                 # every search has 50 x 100; `segsweep methods` lists the other defaults
  - otsu                 # exact; the paper's one threshold per band is otsu_banded
  - kmeans
  - {name: abc, encoding: fuzzy}   # add `aggregate: true` for a neighbourhood step
  - ga
  - pso
  - dpso
  - fpso
