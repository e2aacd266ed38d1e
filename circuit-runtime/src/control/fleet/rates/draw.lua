-- Draws from shared rates for one replica. `policies/rate/share/exchange.rs` describes a request and its answer.
-- KEYS[1] is the service's status and ARGV[1] the replica. Each further key is a rate, and its argument a request.
local FORMAT, SLOTS = 2, 64
-- How long a lower rate holds, low-priority calls give way after a normal one, and an entry outlasts its period.
local DISPUTE, ABSENCE, KEPT = 30000, 60000, 30000
-- Bookings are renewed this often, or sooner if the replica's death would waste much of a short period.
local RENEWAL, QUICKEST = 1000, 100
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil
local clock = redis.call('TIME')
local now, replica = clock[1] * 1000 + floor(clock[2] / 1000), ARGV[1]

local function decode(read, text, format)
  local is_sound, record = pcall(read, text or '')
  return is_sound and type(record) == 'table' and record.format == format and record
end

-- A log lists times in order, each with the amount that was drawn for it. Returns the time under which the amount
-- went. Once the log is long, new times are rounded up, so that it stays short.
local function record(log, time, amount, is_new)
  local times, amounts, i = log.times, log.amounts, #log.times
  if is_new and i >= SLOTS then
    local slot = ceil(log.millis / SLOTS)
    time = ceil(time / slot) * slot
  end
  while i > 0 and times[i] > time do i = i - 1 end
  if times[i] == time then
    amounts[i] = max(0, amounts[i] + amount)
  elseif amount > 0 then
    table.insert(times, i + 1, time)
    table.insert(amounts, i + 1, amount)
  end
  return time
end

-- Puts the draws `new` in place of `old`. A draw is its time in the log, its amount, and the wait until it begins.
local function replace(log, old, new)
  local changes = {}
  for _, draw in ipairs(old) do changes[draw[1]] = (changes[draw[1]] or 0) - draw[2] end
  for _, draw in ipairs(new) do changes[draw[1]] = (changes[draw[1]] or 0) + draw[2] end
  for time, amount in pairs(changes) do
    if amount ~= 0 then record(log, time, amount) end
  end
end

-- Cancels the bookings of silent replicas and forgets old ones. Also takes over what the leases of format 1 say was spent.
local function sweep(key, log)
  local all, has_leases = redis.call('HGETALL', key), false
  for i = 1, #all, 2 do
    local field = all[i]
    local entry = field:find('^drawn:') and decode(cmsgpack.unpack, all[i + 1], FORMAT)
    local lease = field:find('^replica:') and decode(cjson.decode, all[i + 1], 1)
    local at = tonumber((entry or lease or {}).at)
    if at and now - at > log.millis + KEPT then
      redis.call('HDEL', key, field)
    elseif at and lease then
      local old = decode(cmsgpack.unpack, redis.call('HGET', key, 'drawn:' .. field:sub(9)), FORMAT)
      local held = {{at, tonumber(lease.spent) or 0, 0}}
      replace(log, old and old.held or {}, held)
      redis.call('HSET', key, 'drawn:' .. field:sub(9), cmsgpack.pack({format = FORMAT, at = at, held = held, renewal = RENEWAL, told = all[i + 1]}))
      has_leases = true
    elseif at and now - at > 3 * entry.renewal then
      -- It would have renewed any later booking before using it.
      local kept = {}
      for _, draw in ipairs(entry.held) do
        if draw[3] <= 1.25 * entry.renewal then table.insert(kept, draw) end
      end
      if #kept < #entry.held then
        replace(log, entry.held, kept)
        entry.held = kept
        redis.call('HSET', key, field, cmsgpack.pack(entry))
      end
    end
  end
  if not has_leases then redis.call('HDEL', key, 'sum') end
  log.swept = now
end

-- Brings the log into line with what the replica has spent and still holds. Returns the sum of what still counts.
local function reconcile(log, entry, ask)
  replace(log, entry and entry.held or {}, ask.held)
  local untold = ask.total - (entry and entry.life == ask.life and entry.total or 0)
  -- What an evicted key's earlier life drew is spent.
  if entry and entry.life ~= ask.life then replace(log, {}, entry.held) end
  -- The newest of it may have been on credit, which `draw` records.
  ask.credit = max(0, min(ask.credit, untold, log.calls))
  local newer = 0
  for _, spent in ipairs(ask.spent) do
    local amount = min(untold, newer + spent[2]) - max(ask.credit, newer)
    if amount > 0 then record(log, now - spent[1], amount, true) end
    newer = newer + spent[2]
  end
  local times, amounts, sum = {}, {}, 0
  for i, time in ipairs(log.times) do
    if time + log.millis > now and log.amounts[i] > 0 then
      times[#times + 1], amounts[#amounts + 1], sum = time, log.amounts[i], sum + log.amounts[i]
    end
  end
  log.times, log.amounts = times, amounts
  return sum
end

-- While there are normal calls, low-priority ones leave them a margin, and are paced to what they leave over, as in
-- `policies/priority/`. Returns the margin and a function that moves the pace on, or nothing if there are none.
local function give_way(log, ask)
  local limit, period, gap = log.calls, log.millis, max(0, now - log.demanded)
  -- Their demand is a mean over about the time in which the rate allows 32 calls, less the times of their absence.
  local memory = min(period, max(1000, 32 * ask.cost * period / limit))
  if ask.demand > 0 then
    local fading = math.exp(-gap / memory)
    if gap < ABSENCE then log.demand, log.span = log.demand * fading + ask.demand, log.span * fading + gap end
    log.demanded, gap = now, 0
  end
  if gap >= ABSENCE then return end
  local demand = period * log.demand / max(log.span, memory / 8)
  -- A busy replica draws more often than this, so they have stopped coming.
  if gap > 150 then demand = min(demand, 8 * ask.cost * period / gap) end
  local for_the_peak = 0.5 + (ask.has_max_wait and 0 or 3 * math.sqrt(demand / ask.cost))
  local for_a_run = math.log(0.01) / math.log(min(0.999, demand / limit))
  return ceil(min(for_the_peak, for_a_run)) * ask.cost, function(amount)
    log.paced = max(log.paced, now) + period * min(1, amount / max(1, limit - demand))
  end
end

-- Grants what it can, in order of time. Adds that to `ask.held`, and to the `answer`.
local function draw(log, sum, ask, answer)
  local limit, period, margin, pace = log.calls, log.millis, give_way(log, ask)
  if pace then pace(ask.unpaced) end
  -- `sum` is what counts at the time `from`, which is the log from its place `first` on.
  local from, first = now, 1
  local function find(cost, is_low)
    if cost > limit then return now + DISPUTE + 8 * period end
    local time, i, rest = from, first, sum
    while rest + min(limit, cost + (is_low and margin or 0)) > limit do
      time, i, rest = log.times[i] + period, i + 1, rest - log.amounts[i]
    end
    if is_low and pace then time = min(max(time, ceil(log.paced - period / 10)), log.demanded + ABSENCE) end
    return time, i, rest
  end
  local function grant(amount, leeway, is_low)
    local stamp = record(log, from + leeway, amount, true)
    sum, answer.draws, answer.for_low = sum + amount, answer.draws or {}, answer.for_low + (is_low and amount or 0)
    table.insert(ask.held, {stamp, amount, from - now})
    table.insert(answer.draws, {stamp, amount, from - now, leeway})
    if is_low and pace then pace(amount) end
  end

  -- Credit counts from when there would have been room for it, so later calls repay any that was too much.
  if ask.credit > 0 then
    log.booked = max(log.booked, record(log, (find(ask.credit)), ask.credit, true))
    sum = sum + ask.credit
  end
  local costs = {ask.cost, ask.cost}
  for _, want in ipairs(ask.wants) do
    while want.calls > 0 do
      local time, i, rest = find(want.cost, want.is_low)
      if time - now > want.patience then
        costs[want.is_low and 2 or 1] = min(costs[want.is_low and 2 or 1], want.cost)
        break
      end
      from, first, sum = time, i, rest
      local calls = want.is_low and 1 or min(want.calls, floor((limit - sum) / want.cost))
      grant(calls * want.cost, ask.leeway, want.is_low)
      want.calls = want.calls - calls
    end
  end
  -- No replica draws ahead more than a quarter of what is left, nor for low-priority calls that have to give way.
  for class = 1, from > now and 0 or pace and 1 or 2 do
    local amount = min(ask.ahead[class], floor((limit - sum) / 4 / ask.cost) * ask.cost)
    if amount > 0 then grant(amount, ask.lifetime, class == 2) end
  end
  answer.left = from > now and 0 or max(0, limit - sum)
  answer.shortages = {{costs[1], find(costs[1], false) - now}, {costs[2], find(costs[2], true) - now}}
end

local function serve(key, text)
  local ask, stored = cjson.decode(text), redis.call('HMGET', key, 'log', 'drawn:' .. replica, 'sum')
  local log = decode(cmsgpack.unpack, stored[1], FORMAT) or {format = FORMAT, times = {}, amounts = {},
    stated = 0, swept = 0, booked = 0, much_booked = 0, demand = 0, span = 0, demanded = 0, paced = 0}
  -- The lowest rate that any replica has stated lately holds for all.
  if log.by == replica or now - log.stated > DISPUTE or ask.calls * log.millis <= log.calls * ask.millis then
    log.calls, log.millis, log.by, log.stated = ask.calls, ask.millis, replica, now
  end
  local quick, has_leases = min(RENEWAL, max(QUICKEST, floor(log.millis / 10))), stored[3]
  local pause = log.much_booked > now and quick or (has_leases or log.booked > now) and RENEWAL
  if math.abs(now - log.swept) >= (pause or max(3 * RENEWAL, log.millis / 16)) then
    sweep(key, log)
    stored[2] = redis.call('HGET', key, 'drawn:' .. replica)
  end
  local entry = decode(cmsgpack.unpack, stored[2], FORMAT)

  local answer = {was_lost = ask.is_known and not entry, for_low = 0, limit = floor(log.calls * ask.millis / log.millis)}
  if answer.was_lost then ask.wants, ask.ahead = {}, {0, 0} end
  draw(log, reconcile(log, entry, ask), ask, answer)

  local booked, last = 0, 0
  for _, held in ipairs(ask.held) do
    if held[3] > 0 then booked, last = booked + held[2], max(last, now + held[3]) end
  end
  answer.renewal, log.booked = RENEWAL, max(log.booked, last)
  if booked > log.calls / 32 then answer.renewal, log.much_booked = quick, max(log.much_booked, last) end
  entry = {format = FORMAT, at = now, life = ask.life, total = ask.total, held = ask.held, renewal = answer.renewal, told = text}
  redis.call('HSET', key, 'log', cmsgpack.pack(log), 'drawn:' .. replica, cmsgpack.pack(entry))
  -- Only this clears away a rate that nobody uses any more, so the store's ACL may forbid it.
  redis.pcall('PEXPIRE', key, string.format('%d', max(0, log.booked - now) + log.millis * 33 / 32 + 2 * KEPT))
  return cjson.encode(answer)
end

-- The first answer changes when the store is emptied. Writing it fails at once if the store is full.
local answers = {redis.call('HGET', KEYS[1], 'began') or string.format('%d', now)}
redis.call('HSET', KEYS[1], 'began', answers[1])
for i = 2, #KEYS do answers[i] = serve(KEYS[i], ARGV[i]) end
return answers
