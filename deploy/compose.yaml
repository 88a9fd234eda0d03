services:
  agelens:
    build: ..
    image: agelens:0.2.0
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      - AGELENS_API_KEYS  # passed on if it is set
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    cpus: 2
    mem_limit: 2g
    stop_grace_period: 60s
    restart: unless-stopped
