source: be
target: en
data: {train: ../data/tatoeba/be-en/train, valid: ../data/tatoeba/be-en/valid, test: ../data/tatoeba/be-en/test}
parents:
  ru: {train: ../data/tatoeba/ru-en/train, valid: ../data/tatoeba/ru-en/valid}
  pl: {train: ../data/tatoeba/pl-en/train, valid: ../data/tatoeba/pl-en/valid}
model: tiny
compare: transliteration
seeds: 2
