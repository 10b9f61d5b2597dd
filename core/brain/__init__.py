"""Brain tumours, after [D]: cases, MDPSO clusters, features and the classifiers on them."""
