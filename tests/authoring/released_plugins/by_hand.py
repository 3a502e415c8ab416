# by_hand.py
from sklearn.datasets import make_multilabel_classification

import pmlbench

features, labels = make_multilabel_classification(600, random_state=0)
candidates = pmlbench.add_noise(labels[:400], "uniform:0.4", seed=0)
method = pmlbench.create("pml-ni", random_state=0).fit(features[:400], candidates)
scores, probabilities = method.decision_function(features[400:]), method.predict_proba(features[400:])
print(pmlbench.evaluate(labels[400:], scores, probabilities)["map"])
