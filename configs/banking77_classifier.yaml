# Intents of banking questions, from a small published encoder. Run it in the folder of train.csv.
model: {type: classifier, pretrained: sentence-transformers/all-MiniLM-L6-v2}
data:
  train: {file: train.csv, text: text, label: category}
  dev: {fraction: 0.1}
