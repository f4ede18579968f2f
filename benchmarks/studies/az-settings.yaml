# Set `source` and `data` for each child.
source: az
target: en
data: {train: ../data/tatoeba/az-en/train, valid: ../data/tatoeba/az-en/valid, test: ../data/tatoeba/az-en/test}
parents:
  de: {train: ../data/tatoeba/de-en/train, valid: ../data/tatoeba/de-en/valid}
  es: {train: ../data/tatoeba/es-en/train, valid: ../data/tatoeba/es-en/valid}
  tr: {train: ../data/tatoeba/tr-en/train, valid: ../data/tatoeba/tr-en/valid}
model: tiny
decoding: {beam: 1}
compare:
  chain: {lineage: [de, es, tr], new_rows: composed}
  inherit all: {lineage: [de, es, tr], new_rows: composed, inherit: all}
  round replay: {lineage: [de, es, tr], new_rows: composed, round_replay: 0.3}
  own teacher: {method: consist, lineage: de}
  joint teacher: {method: consist, lineage: de, teacher: [[de, es, tr]]}
