source: az
target: en
data: {train: ../data/tatoeba/az-en/train, valid: ../data/tatoeba/az-en/valid, test: ../data/tatoeba/az-en/test}
parents:
  de: {train: ../data/tatoeba/de-en/train, valid: ../data/tatoeba/de-en/valid}
  es: {train: ../data/tatoeba/es-en/train, valid: ../data/tatoeba/es-en/valid}
  tr: {train: ../data/tatoeba/tr-en/train, valid: ../data/tatoeba/tr-en/valid}
model: tiny
compare: tsft_methods
seeds: 2
