# [C]: the RCGA-trained RBF network on twelve texture features, against its four rivals.
study: classification
images: scans/           # one folder a class, or a manifest with the columns image, label and subject
# subject: '(P\d+)_'     # say who is one patient, so that none is on both sides of a fold
folds: 10                # the paper's choice is leave_one_out, which trains once a patient
classifiers:             # without `features: paper`, each also sees shape and surroundings
  - {name: rcga_rbfnn, features: paper, networks: 1}
  - {name: ga_rbfnn, features: paper, networks: 1, gradient_steps: 0}
  - {name: svm, features: paper}
  - {name: mlp, features: paper}
  - {name: elm, features: paper}
