# Named entities in posts. Each line of a file has one sentence's words, or their tags.
model: {type: tagger, pretrained: distilbert/distilbert-base-uncased}
data:
  train: {text: train.words, tags: train.tags}
  dev: {text: dev.words, tags: dev.tags}
