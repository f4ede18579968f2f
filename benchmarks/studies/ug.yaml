source: ug
target: en
data: {train: ../data/tatoeba/ug-en/train, valid: ../data/tatoeba/ug-en/valid, test: ../data/tatoeba/ug-en/test}
parents:
  tr: {train: ../data/tatoeba/tr-en/train, valid: ../data/tatoeba/tr-en/valid}
model: tiny
compare: transliteration
seeds: 2
