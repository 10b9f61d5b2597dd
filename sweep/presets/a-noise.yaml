# [A] Figures 4-8: hybrid GA and PSO against FCM and K-means under three noises.
images: scans/
resize: [400, 400]       # the paper's size; remove it to keep yours
regions: [3, 12]
noise:
  gaussian: {mean: {from: 0.01, to: 0.3, steps: 20}, variance: 0.01}
  salt_pepper: {density: {from: 0.01, to: 0.3, steps: 20}}
  speckle: {variance: {from: 0.01, to: 0.3, steps: 20}}
methods:                 # `centroids` brings the paper's settings: 500 x 200, its GA shares and its PSO constants
  - {name: ga, encoding: centroids}
  - {name: pso, encoding: centroids}
  - fcm
  - kmeans
statistics: {baselines: [kmeans, fcm]}
