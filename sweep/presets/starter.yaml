# A small comparison to begin with.
images: scans/           # a file, folder, glob, list or CSV manifest, relative to this file
# masks: manual/         # ground truth, matched by name
# subject: '(P\d+)_'     # the first group names the patient; DICOM files say so themselves
regions: [4, 7]
noise:                   # a number, a list or a range; the clean image is always included
  gaussian: {variance: {from: 0.001, to: 0.02, steps: 5}}
  salt_pepper: {density: [0.05, 0.1, 0.2]}
methods:                 # a list in any setting is a sweep axis; see `segsweep methods`
  - otsu
  - kmeans
  - {name: pso, population: [20, 50]}
  - ga
  - abc
