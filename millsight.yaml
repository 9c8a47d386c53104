# The plant's file. A command with no folders works on these sources, which `make demo` writes.
# docs/reference.md lists every setting.
storage: demo  # outputs go to demo/<source>/dataset, model, evaluation, sweep and results

sources:
  wear:
    task: wear
    path: demo/cutters
    wear_limit_um: 150
  state:
    task: state
    path: demo/fleet/logs
    labels: demo/fleet/labels.csv

# timezone: Europe/Berlin
# tariff: {price_per_kwh: 0.21, currency: EUR, co2_kg_per_kwh: 0.36}
