---
# Each deliberate difference from a release. The fixtures in tests/data are never edited.
# A failing test prints what goes under `changes`: today's value, by the path of the released one.
#
# release-0.1.0:
#   - why: A new corrected ECC error is too common to warn of.
#     changes:
#       report of release-0.1.0/runs/sick-fleet:
#         hosts/memory/findings/ecc@1/severity: info
