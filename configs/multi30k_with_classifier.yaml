# English to German on Multi30k, with a classifier on the same encoder that tells whether a SICK
# sentence was written to contradict another, to follow from it, or neither, from its wording alone.
# Run it in a folder that holds the files of both.
model: {type: transformer, layers: 2, width: 128, feed_forward: 256, heads: 4, dropout: 0.0}
regimen: {type: same_batch}
tasks:
  german:
    data:
      train: {source: train.en.gz, target: train.de.gz}
      dev: {source: val.en, target: val.de}
      tokenizer: {type: sentencepiece, size: 4000}
    batching: {max_tokens: 1024}
  relation:
    head: {type: classifier, dropout: 0.3}
    weight: 0.3
    data:
      train: {file: SICK_train.txt, text: sentence_B, label: entailment_judgment}
      dev: {file: SICK_trial.txt, text: sentence_B, label: entailment_judgment}
      class_weights: balanced
    batching: {size: 16, bucket: false}
optimizer: {type: adam, learning_rate: 3e-3}
schedule: {type: linear, warmup_steps: 100}
train: {max_steps: 600, log_every: 100}
eval: {every: 600, metrics: [bleu, loss]}
decode: {beam_size: 1}
