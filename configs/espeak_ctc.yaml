# Transcribes synthetic speech. Run it in the folder that benchmarks/speech.py has filled.
model: {type: ctc, dropout: 0.0}
data:
  train: {file: train.tsv, features: audio, target: text}
  dev: {file: dev.tsv, features: audio, target: text}
train: {max_steps: 500}
eval: {every: 250}
