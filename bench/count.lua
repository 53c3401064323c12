-- For wrk: posts a body under a key if given both, and ends with the line "good bad microseconds".
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  good = 0
  if args[1] then
    wrk.method = "POST"
    wrk.headers["Authorization"] = "Bearer " .. args[1]
    wrk.body = args[2]
  end
end

function response(status)
  if status == 200 then good = good + 1 end
end

function done(summary)
  local total = 0
  for _, thread in ipairs(threads) do total = total + thread:get("good") end
  local errors = summary.errors
  local bad = summary.requests - total + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("%d %d %d", total, bad, summary.duration))
end
