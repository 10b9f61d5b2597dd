# [D] Table 1 in 2-D: Gabor + forest against Gabor + MDPSO + forest.
study: tumour
cases: scans/            # one folder a case, with flair, t1, t1ce, t2 and seg
# subject: '(P\d+)_'     # needed if one patient's cases differ in more than a slice or visit number
dimensions: 2
slices: 77               # of whole volumes; cases of one slice are used as they are
pipelines: [gabor_forest, gabor_mdpso_forest]   # add context_boosting, which is better and faster
split: [200, 35, 100]    # shares of training, validation and test subjects
samples: 10000
forest: {trees: 500}     # a list in any setting, as in depth: [20, 35], is chosen on the validation subjects
