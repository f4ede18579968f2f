source: en
target: lg
data: {train: ../data/mafand/lg-en/train, valid: ../data/mafand/lg-en/valid, test: ../data/mafand/lg-en/test}
parents:
  de: {source: en, train: ../data/tatoeba/de-en/train, valid: ../data/tatoeba/de-en/valid}
  es: {source: en, train: ../data/tatoeba/es-en/train, valid: ../data/tatoeba/es-en/valid}
  tr: {source: en, train: ../data/tatoeba/tr-en/train, valid: ../data/tatoeba/tr-en/valid}
model: tiny
decoding: {beam: 1}
compare: {auto: auto_guess, de: {lineage: de}, es: {lineage: es}, tr: {lineage: tr}}
