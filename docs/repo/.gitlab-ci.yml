models:
  image: python:3.12
  parallel: 2
  before_script:
    - pip install -r requirements.txt
  script:
    - patchlang build --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --junit junit.xml
  cache:
    key: patchlang-$CI_NODE_INDEX
    paths: [.patchlang-cache, dist]
  artifacts:
    when: always
    paths: [dist]
    reports:
      junit: junit.xml
