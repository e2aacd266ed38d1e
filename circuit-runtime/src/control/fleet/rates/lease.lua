-- Renews one replica's leases. KEYS[1] is the service's status, and each further key is one rate.
-- ARGV[1] names the replica, and ARGV[i] is what it asks of KEYS[i]. rates/mod.rs has the reasoning.
local GAP, QUIET, SILENCE, SWEEP = 1500, 1500, 3000, 1000
local HELD, PARTS = 1, 7
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function decode(text, field)
  local is_json, record = pcall(cjson.decode, text or '')
  return is_json and type(record) == 'table' and record.format == 1 and type(record[field]) == 'number' and record
end

local function entry(text)
  local record = decode(text, 'at')
  local is_sound = record and type(record.parts) == 'table' and tonumber(record.calls) and tonumber(record.millis)
  for i = 1, PARTS do is_sound = is_sound and type(record.parts[i]) == 'number' end
  return is_sound and record
end

local function add(sum, record, sign)
  for i = 1, PARTS do sum.parts[i] = sum.parts[i] + sign * record.parts[i] end
end

local function lower(sum, record)
  local difference = record.calls * sum.millis - sum.calls * record.millis
  if difference < 0 or difference == 0 and record.millis < sum.millis then
    sum.calls, sum.millis = record.calls, record.millis
  end
end

-- A store that has not been asked for a while may have lost leases, or kept its replicas from renewing theirs.
local clock = decode(redis.call('HGET', KEYS[1], 'rates'), 'at')
local since = clock and math.abs(now - clock.at) <= GAP and tonumber(clock.since) or now
redis.call('HSET', KEYS[1], 'rates', cjson.encode({format = 1, at = now, since = since}))

-- Adds the entries up afresh. A silent replica wants nothing more, but holds what it may have spent for a period.
local function sweep(key, ask, quiet_until)
  local sum = {format = 1, at = now, quiet_until = quiet_until, calls = ask.calls, millis = ask.millis, parts = {0, 0, 0, 0, 0, 0, 0}}
  local all = redis.call('HGETALL', key)
  for i = 1, #all, 2 do
    local record = all[i] ~= 'sum' and entry(all[i + 1])
    if record then
      local silence = now - (record.at > now and since or math.max(record.at, since))
      if silence > SILENCE + record.millis then
        redis.call('HDEL', key, all[i])
      else
        if silence <= SILENCE then
          lower(sum, record)
        elseif record.parts[PARTS] > 0 then
          record.parts = {record.parts[HELD], record.parts[HELD], 0, 0, 0, 0, 0}
          redis.call('HSET', key, all[i], cjson.encode(record))
        end
        add(sum, record, 1)
      end
    end
  end
  -- Only this clears a rate away that no replica uses any more, so the store's ACL may forbid it.
  redis.pcall('PEXPIRE', key, math.ceil(sum.millis) + 60000)
  return sum
end

local answers = {}
for i = 2, #KEYS do
  local key, ask = KEYS[i], cjson.decode(ARGV[i])
  local sum = entry(redis.call('HGET', key, 'sum'))
  local quiet_until = sum and math.min(tonumber(sum.quiet_until) or 0, now + QUIET) or ask.was_leased and now + QUIET or 0
  if not sum or math.abs(now - sum.at) >= SWEEP then sum = sweep(key, ask, quiet_until) end
  lower(sum, ask)
  local old = entry(redis.call('HGET', key, 'replica:' .. ARGV[1]))
  if old then add(sum, old, -1) end

  local is_quiet = now < math.max(since + QUIET, quiet_until)
  local lease = is_quiet and math.min(ask.wish, ask.has) or math.max(0, math.min(ask.wish, sum.calls - sum.parts[HELD]))
  local others = {unpack(sum.parts)}
  local held = math.max(lease, ask.spent)
  local parts = {held, math.max(held, ask.claim), ask.lump, ask.modest, ask.hungry, ask.hungry_low, 1}
  local own = {format = 1, at = now, calls = ask.calls, millis = ask.millis, lease = lease, spent = ask.spent, parts = parts}
  add(sum, own, 1)
  redis.call('HSET', key, 'replica:' .. ARGV[1], cjson.encode(own), 'sum', cjson.encode(sum))
  answers[i - 1] = cjson.encode({lease = lease, calls = sum.calls, millis = sum.millis, others = others, is_quiet = is_quiet})
end
return answers
