# Two catalogue nodes on this machine. Set CATALOGUE_1 and CATALOGUE_2 to move them.
upstreams:
  - id: catalogue
    type: roundrobin
    nodes:
      "${{CATALOGUE_1:=127.0.0.1:8081}}": 2
      "${{CATALOGUE_2:=127.0.0.1:8082}}": 1
    retries: 1
    retry_timeout: 3
    timeout: { connect: 0.3, send: 2, read: 5 }
    checks:
      active:
        http_path: /
        healthy: { interval: 3 }
      passive:
        unhealthy: { http_failures: 3 }

routes:
  - id: reports
    desc: Reports take a while, so this route waits longer.
    uri: /reports/*
    methods: [GET]
    upstream_id: catalogue
    timeout: { connect: 0.3, send: 2, read: 60 }
  - id: everything-else
    uri: /*
    upstream_id: catalogue
#END
