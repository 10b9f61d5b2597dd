# [A] Tables 6-7: time by method, clusters and iterations.
study: timing
images: scans/
resize: [400, 400]       # the paper's size; remove it to keep yours
regions: [3, 5, 7, 10, 12]
repeats: 3
methods:
  - {name: ga, encoding: centroids, iterations: [20, 50, 100, 150, 200]}
  - {name: pso, encoding: centroids, iterations: [20, 50, 100, 150, 200]}
  - fcm
  - kmeans
