# English subwords to German characters on Multi30k, with the bi-scale decoder. Run it in the folder
# of the tokenised files.
model: {type: character, width: 192, encoder_width: 64, embedding: 96, attention: 48, dropout: 0.0}
data:
  train: {source: train.en.gz, target: train.de.gz}
  dev: {source: val.en, target: val.de}
  tokenizers: {source: {type: sentencepiece, size: 3000}, target: characters}
  max_length: 140
batching: {max_tokens: 3000}
objective: {label_smoothing: 0}
optimizer: {type: adam, learning_rate: 4e-3}
schedule: {type: linear, warmup_steps: 100}
train: {max_epochs: 2, log_every: 100}
eval: {every: null, metrics: [bleu, chrf, loss], bleu_tokenize: none}
