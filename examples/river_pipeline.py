"""The classifier at the end of a River pipeline, scored by River."""

from river import compose, datasets, evaluate, metrics

from driftmill.models import Classifier

model = compose.Discard("ip_in_url") | Classifier()
print(evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()))
print(model["Classifier"].snapshot().importance())
