source: az
target: en
data: {train: ../data/tatoeba/az-en/train, valid: ../data/tatoeba/az-en/valid, test: ../data/tatoeba/az-en/test}
model: tiny
vocabulary_sizes: {shared: 4000, child: 2000}
monolingual:
  az: [../data/ted/az-en/train, ../data/ntrex128/test, ../data/flores200/devtest]
  en: ../data/tatoeba/de-en/train
compare: ewc_table
seeds: 2
