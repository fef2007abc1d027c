apiVersion: 1
providers:
  - {name: nownext, type: file, options: {path: /dashboards}}
