format: jb-book
root: book/intro
parts:
  - caption: The likelihood
    numbered: 1
    chapters:
      - file: book/01-trial-counts
      - file: book/02-endpoint-groups
      - file: book/03-thresholds
  - caption: The maximum
    numbered: 1
    chapters:
      - file: book/04-any-link
      - file: book/05-newton
      - file: book/06-tails
      - file: book/07-separation
      - file: book/08-bias-reduction
  - caption: Inference
    numbered: 1
    chapters:
      - file: book/09-intervals-and-tests
      - file: book/10-checking-the-fit
      - file: book/11-overdispersion
      - file: book/12-dose-response
      - file: book/13-many-fits
  - caption: Comparisons and groups
    numbered: 1
    chapters:
      - file: book/14-proportions
      - file: book/15-risks
      - file: book/16-matched-sets
      - file: book/17-random-effects
  - caption: Appendices
    chapters:
      - file: book/install
      - file: book/workbench
      - file: book/your-own-data
      - file: book/sympy-primer
      - file: book/notation
      - file: book/glossary
      - file: book/ledger
      - file: book/reference
      - file: book/inside
      - file: book/coming-from
      - file: book/coverage
      - file: book/benchmarks
      - file: book/bibliography
      - file: book/licences
