source: id
target: en
data: {train: ../data/tatoeba/id-en/train, valid: ../data/tatoeba/id-en/valid, test: ../data/tatoeba/id-en/test}
parents:
  de: {train: ../data/tatoeba/de-en/train, valid: ../data/tatoeba/de-en/valid}
  es: {train: ../data/tatoeba/es-en/train, valid: ../data/tatoeba/es-en/valid}
  tr: {train: ../data/tatoeba/tr-en/train, valid: ../data/tatoeba/tr-en/valid}
model: tiny
compare: tsft_methods
seeds: 2
