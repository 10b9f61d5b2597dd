# Segmentation that withstands noise: each filter before Otsu, beside two useless controls.
images: scans/
regions: 4
noise:                   # [B]'s four ranges
  gaussian: {mean: {from: 0.01, to: 0.2, steps: 5}, variance: 0.01}
  salt_pepper: {density: {from: 0.17, to: 0.33, steps: 5}}
  speckle: {variance: {from: 0.01, to: 0.2, steps: 5}}
  rician: {variance: {from: 0.02, to: 0.4, steps: 5}}
methods:
  - {name: otsu, filter: [none, auto, gaussian, median, impulse, tv, nlm]}
  - {name: otsu, label: otsu with a vote, majority: 5}
  - kmeans
  - fcm
  - pso
  - constant
  - blurred
statistics: {baselines: otsu, metrics: [dice, reference_dice]}
