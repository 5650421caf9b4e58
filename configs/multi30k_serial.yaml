# English to German and French on Multi30k: one encoder, two decoders. German first, then French.
# Run it in the folder that holds the files.
model: {type: transformer, layers: 2, width: 128, feed_forward: 256, heads: 4, dropout: 0.0}
regimen: {type: serial}
tasks:
  german:
    data:
      train: {source: train.en.gz, target: train.de.gz}
      dev: {source: val.en, target: val.de}
      tokenizer: {type: sentencepiece, size: 4000}
    batching: {max_tokens: 1024}
  french:
    head: {type: transformer}
    data:
      train: {source: train.en.gz, target: train.fr.gz}
      dev: {source: val.en, target: val.fr}
    batching: {max_tokens: 1024}
optimizer: {type: adam, learning_rate: 3e-3}
schedule: {type: linear, warmup_steps: 100}
train: {max_steps: 1200, log_every: 100}
eval: {every: 600, metrics: [bleu, loss]}
decode: {beam_size: 1}
