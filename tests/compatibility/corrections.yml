---
# Each deliberate difference from a release. The fixtures in tests/data are never edited.
# A failing test prints what goes under `changes`: today's value, by the path of the released one.
release-0.1.0:
  - why: These hosts' records name the same cards, so not all of the hosts can have been tested.
    changes:
      report of release-0.1.0/runs/sick-fleet:
        hosts/busy/finding_order: gpu_missing busy@0 duplicate_gpu@0 mig@1 duplicate_gpu@1
        hosts/container/finding_order: busy@0 duplicate_gpu@0 mig@1 duplicate_gpu@1 hidden
        hosts/disputed/finding_order: >-
          disputed_result@0 duplicate_gpu@0 disputed_result@1 odd_one_out@0 odd_one_out@1
        hosts/interrupted/finding_order: interrupted duplicate_gpu@0 odd_one_out@0
  - why: A GPU with a lower power limit keeps its peers and its known rate.
    changes:
      report of release-0.1.0/runs/sick-fleet:
        hosts/odd/findings/not_compared@0: absent
        hosts/odd/finding_order: gpu_missing power_limit@0 odd_one_out@0 odd_one_out@1 not_read
  - why: This GPU, which already failed, is also far hotter than the others in its host.
    changes:
      report of release-0.1.0/runs/sick-fleet:
        hosts/hot/finding_order: thermal_throttle@0 hardware_slowdown@1 overheat@2 runs_hot@2
      report of release-0.1.0/runs/own-limits:
        hosts/hot/finding_order: hardware_slowdown@1 overheat@2 thermal_throttle@0 runs_hot@2
  - why: >-
      These profiles keep their lengths, but give some of their time to the stages units and
      collective. The profile applications ends with LLM.
    changes:
      profiles:
        profiles/quick/length: 38
        profiles/acceptance/length: 38
        profiles/soak/length: 152
        profiles/applications/length: 13
      command burn by default:
        plan/stages/length: 38
      command burn with every option:
        plan/stages/0/duration_s: 4214.634146341464
        plan/stages/1/duration_s: 395.1219512195122
        plan/stages/2/duration_s: 395.1219512195122
        plan/stages/3/duration_s: 395.1219512195122
