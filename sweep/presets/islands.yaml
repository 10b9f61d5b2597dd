# Island models against one population, at an equal budget.
images: scans/
regions: [7, 10]
repeats: 3
methods:
  - {name: pso, population: 64, evaluations: 6400}
  - {name: pso, label: island pso, population: 64, evaluations: 6400, islands: 4, topology: [ring, full, star, random]}
  - {name: pso, label: mixed islands, population: 64, evaluations: 6400, islands: 4, mix: ga+abc+rcga, interval: [5, 20]}
statistics: {metrics: gap}
