# Entailment on SICK, without pretrained vectors. Run it in the folder that holds the tables.
model: {type: sentence_pair, width: 64, embedding: 100, filters: 20, dropout: 0.2}
data:
  train: {file: SICK_train.txt, text: sentence_A, text_pair: sentence_B, label: entailment_judgment}
  dev: {file: SICK_trial.txt, text: sentence_A, text_pair: sentence_B, label: entailment_judgment}
  tokenizer: {lowercase: true, split_punctuation: true}
batching: {size: 32}
optimizer: {type: adam, learning_rate: 2e-3, clip_norm: 10}
# Each worse dev error halves the rate and goes back to the best weights.
schedule:
  {type: plateau, factor: 0.5, patience: 1, max_decays: 3, reload_best: true, optimizer_state: keep, first_epoch: 4}
train: {max_epochs: 12, log_every: 141, save_every: null}
eval: {every_epochs: 1, metrics: [accuracy, loss], ties_win: true}
