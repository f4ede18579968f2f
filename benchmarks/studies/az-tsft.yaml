source: az
target: en
data: {train: ../data/tatoeba/az-en/train, valid: ../data/tatoeba/az-en/valid, test: ../data/tatoeba/az-en/test}
parents:
  de: {train: ../data/tatoeba/de-en/train, valid: ../data/tatoeba/de-en/valid}
  es: {train: ../data/tatoeba/es-en/train, valid: ../data/tatoeba/es-en/valid}
  tr: {train: ../data/tatoeba/tr-en/train, valid: ../data/tatoeba/tr-en/valid}
model: tiny
recipe:
  method: tsft
  lineage: {orderings: [de, es, tr], max_rounds: 3}
  freeze_depth: {int: [0, 2]}
  distill_weight: {float: [0.5, 8], log: true}
  temperature: {float: [0.5, 3]}
child_training: {max_steps: 300, valid_every: 60}
search: {trials: 40}
tracking: none
