# [B] Table 13 and Figures 20-21: the cartilage's area, perimeter and skeleton against masks.
images: scans/
# masks: manual/         # without masks it measures, but has no errors; `segsweep phantoms` draws both
regions: 5
cartilage: {rank: 1}     # the brightest class; add `roi: [top, bottom, left, right]` to look at one region
methods:
  - {name: abc, encoding: fuzzy}
  - otsu
  - kmeans
