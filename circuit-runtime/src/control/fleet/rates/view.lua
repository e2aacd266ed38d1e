-- Reads the rate KEYS[1], as `draw.lua` keeps it. Returns the rate, what was spent of it, and a row for each replica.
local clock = redis.call('TIME')
local now, records = clock[1] * 1000 + math.floor(clock[2] / 1000), {}
local all = redis.call('HGETALL', KEYS[1])
for i = 1, #all, 2 do
  local is_sound, record = pcall(cmsgpack.unpack, all[i + 1])
  if is_sound and type(record) == 'table' and record.format == 2 then records[all[i]] = record end
end
local log, spent, rows = records.log, 0, {}
if not log then return false end
records.log = nil

local function counted(time, amount) return time + log.millis > now and amount or 0 end
for i, time in ipairs(log.times) do spent = spent + counted(time, log.amounts[i]) end
for field, entry in pairs(records) do
  local told, own = cjson.decode(entry.told), counted(entry.stamp, entry.held)
  for _, past in ipairs(entry.life and told.spent or {}) do own = own + counted(entry.at - past[1], past[2]) end
  if own > 0 or now - entry.at < 30000 then
    table.insert(rows, {field:sub(7), {told.calls, told.millis}, own, told.refused or 0, told.delayed or 0})
  end
end
return {{log.calls, log.millis}, spent, rows}
