source: ca
target: en
data: {train: ../data/tatoeba/ca-en/train, valid: ../data/tatoeba/ca-en/valid, test: ../data/tatoeba/ca-en/test}
parents:
  de: {train: ../data/tatoeba/de-en/train, valid: ../data/tatoeba/de-en/valid}
  es: {train: ../data/tatoeba/es-en/train, valid: ../data/tatoeba/es-en/valid}
  tr: {train: ../data/tatoeba/tr-en/train, valid: ../data/tatoeba/tr-en/valid}
model: tiny
compare: tsft_methods
seeds: 2
