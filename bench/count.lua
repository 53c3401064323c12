-- For wrk. Its arguments are a key, a file of requests that take turns, and a pause in ms before
-- each. A line of the file has a path, a tab, and a body to post or none. The last line printed is
-- "good bad" and then, in microseconds, the duration, the median and the 99th percentile.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  good, sent, requests = 0, 0, {}
  wrk.headers["Authorization"] = args[1] ~= "" and "Bearer " .. args[1] or nil
  wrk.headers["Content-Type"] = "application/json"
  for line in io.lines(args[2]) do
    local path, body = line:match("(.-)\t(.*)")
    table.insert(requests, wrk.format(body == "" and "GET" or "POST", path, nil, body))
  end
  local pause = tonumber(args[3])
  if pause > 0 then delay = function() return math.random(2 * pause) end end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status)
  if status == 200 then good = good + 1 end
end

function done(summary, latency)
  local total = 0
  for _, thread in ipairs(threads) do total = total + thread:get("good") end
  local errors = summary.errors
  local bad = summary.requests - total + errors.connect + errors.read + errors.write + errors.timeout
  local median, slow = latency:percentile(50), latency:percentile(99)
  print(string.format("%d %d %d %d %d", total, bad, summary.duration, median, slow))
end
