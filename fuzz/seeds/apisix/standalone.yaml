routes:
  - uri: /a
    upstream: &shared
      nodes: { "${{FUZZ_NODE:=a:80}}": 1, "[::1]": 2 }
      timeout: { connect: 1, send: 1, read: 1 }
  - { uri: /b, upstream: *shared }
#END
