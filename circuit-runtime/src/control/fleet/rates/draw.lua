-- Draws from shared rates for one replica. `policies/rate/share/exchange.rs` describes a request and its answer.
-- KEYS[1] is the service's status and ARGV[1] the replica. Each further key is a rate, and its argument a request.
local FORMAT, SLOTS = 2, 64
-- How long a lower rate holds, low-priority calls give way after a normal one, and an entry outlasts its period.
local DISPUTE, ABSENCE, KEPT = 30000, 60000, 30000
-- A replica with waiters asks again at least this often.
local RENEWAL = 1000
-- A *spare* amount is one that a replica has drawn ahead, and may give back. It does so at most `RETURN` after the
-- draw's leeway. Meanwhile a call that lacks that amount is told to try again after `RETRY`.
local RETURN, RETRY = 250, 100
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil
local clock = redis.call('TIME')
local now, replica = clock[1] * 1000 + floor(clock[2] / 1000), ARGV[1]

local function clamp(value, least, most) return max(least, min(value, most)) end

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

-- A place in the line is a number and the cost that waits there. The line has the sum for each number.
local function move(line, places, sign)
  for _, place in ipairs(places) do
    local cost = (line[place[1]] or 0) + sign * place[2]
    line[place[1]] = cost > 0 and cost or nil
  end
end

-- The cost that waits before this number.
local function before(line, number)
  local sum = 0
  for other, cost in pairs(line) do
    if other < number then sum = sum + cost end
  end
  return sum
end

-- Forms the line anew without silent replicas, and forgets old ones. Also takes over what the leases of format 1 say
-- was spent.
local function sweep(key, log)
  local all, has_leases = redis.call('HGETALL', key), false
  log.line, log.swept, log.entries = {}, now, #all / 2
  for i = 1, #all, 2 do
    local field = all[i]
    local entry = field:find('^drawn:') and decode(cmsgpack.unpack, all[i + 1], FORMAT)
    local lease = field:find('^replica:') and decode(cjson.decode, all[i + 1], 1)
    local at = tonumber((entry or lease or {}).at)
    if at and now - at > log.millis + KEPT then
      redis.call('HDEL', key, field)
    elseif at and lease then
      local name, held = 'drawn:' .. field:sub(9), tonumber(lease.spent) or 0
      local old = decode(cmsgpack.unpack, redis.call('HGET', key, name), FORMAT)
      if old then record(log, old.stamp, -old.held) end
      entry = {format = FORMAT, at = at, held = held, stamp = record(log, at, held), places = {}, lapses = 0, told = all[i + 1]}
      redis.call('HSET', key, name, cmsgpack.pack(entry))
      has_leases = true
    elseif at and entry.lapses >= now then
      move(log.line, entry.places, 1)
    end
  end
  if not has_leases then redis.call('HDEL', key, 'sum') end
end

-- Takes the replica's last draw out of the log, and puts in what it has really spent. Returns the sum of what still counts.
local function reconcile(log, entry, ask)
  local untold = ask.total
  -- What an evicted key's earlier life drew stays spent.
  if entry and entry.life == ask.life then
    record(log, entry.stamp, -entry.held)
    untold = untold - entry.total
  end
  -- The newest of it may have been on credit, which `draw` records.
  ask.credit = clamp(ask.credit, 0, min(untold, log.calls))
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

-- The greatest count up to `most` that passes the test. If one fails it, every greater one must.
local function most_that(most, passes)
  if passes(most) then return most end
  local least = 0
  while least < most - 1 do
    local middle = floor((least + most) / 2)
    if passes(middle) then least = middle else most = middle end
  end
  return least
end

-- Grants what the rate allows now, and fills in the `answer`. The log's line has only the other replicas' waiters.
-- Returns this one's places, and its spare amount.
local function draw(log, sum, ask, answer)
  local limit, period, margin, pace = log.calls, log.millis, give_way(log, ask)
  -- The wait until the rate has allowed so much more, if all of it is taken as soon as it can be.
  local function wait_for(amount, returned)
    local periods = floor((amount - 1) / limit)
    local time, i, rest = now, 1, sum - (returned or 0) + amount - periods * limit
    while rest > limit do time, i, rest = log.times[i] + period, i + 1, rest - log.amounts[i] end
    return time - now + periods * period
  end
  -- Credit counts from when there would have been room for it, so the next period repays any that was too much.
  if ask.credit > 0 then
    record(log, now + min(period, wait_for(ask.credit)), ask.credit, true)
    sum = sum + ask.credit
  end
  if pace then pace(ask.unpaced) end

  -- The cost of the other replicas' waiters, and of this one's that are granted or have a place.
  local others, own = before(log.line, math.huge), 0
  local function wait_of_low(cost, wait_for)
    local wait = wait_for(ask.held + others + own + min(limit, cost + (margin or 0)))
    return pace and min(max(wait, ceil(log.paced - period / 10) - now), log.demanded + ABSENCE - now) or wait
  end
  -- A waiter that stands before another on its replica takes that one's number, if it is earlier.
  local earliest = math.huge
  for i = #ask.wants, 1, -1 do
    if ask.wants[i].number > 0 then earliest = min(earliest, ask.wants[i].number) end
    ask.wants[i].number = earliest
  end

  local places, costs, is_waiting = {}, {ask.cost, ask.cost}, false
  for _, want in ipairs(ask.wants) do
    if want.cost > limit then break end
    local function wait_of(nth)
      if want.is_low then return wait_of_low(want.cost, wait_for) end
      return wait_for(ask.held + before(log.line, want.number) + own + nth * want.cost)
    end
    local function within(time) return most_that(want.calls, function(nth) return wait_of(nth) <= time end) end
    -- A waiter keeps the place that it has, and gets a new one only if its turn would come in time.
    local granted = is_waiting and 0 or within(0)
    local accepted = want.is_low and granted or want.number < math.huge and want.calls or within(want.patience)
    if granted < want.calls and not is_waiting then is_waiting, answer.turn = true, wait_of(granted + 1) end
    if want.is_low then answer.for_low = answer.for_low + granted * want.cost end
    if want.is_low and pace then pace(granted * want.cost) end
    if accepted > granted then
      table.insert(places, {min(want.number, answer.number), (accepted - granted) * want.cost})
      -- Behind this replica's own line, even the cheapest call has to wait.
      costs[1], log.last = 1, max(log.last, places[#places][1])
    end
    own, answer.granted, answer.accepted = own + accepted * want.cost, answer.granted + granted * want.cost, answer.accepted + accepted
    if accepted < want.calls then
      costs[want.is_low and 2 or 1] = want.cost
      break
    end
  end
  answer.placed = own - answer.granted

  -- No replica draws ahead more than a quarter of what is left, nor for low-priority calls that have to give way.
  local function left() return max(0, limit - sum - ask.held - others - own) end
  local spare = ask.held
  for class = 1, is_waiting and 0 or pace and 1 or 2 do
    local amount = min(ask.ahead[class], floor(left() / 4 / ask.cost) * ask.cost)
    own, answer.granted, answer.for_low = own + amount, answer.granted + amount, answer.for_low + (class == 2 and amount or 0)
    spare = spare + amount
  end
  answer.left, answer.gives_way = left(), pace ~= nil
  local function soonest(amount)
    local wait = wait_for(amount)
    if wait <= RETRY or wait_for(amount, log.spare) > RETRY then return wait end
    answer.recheck = RETRY / 2
    return RETRY
  end
  answer.shortages = {{costs[1], soonest(ask.held + others + own + costs[1])}, {costs[2], wait_of_low(costs[2], soonest)}}
  answer.spent_for = min(period, soonest(ask.held + answer.granted + 1))
  return places, spare
end

local function serve(key, text)
  local ask, stored = cjson.decode(text), redis.call('HMGET', key, 'log', 'drawn:' .. replica, 'sum')
  local log = decode(cmsgpack.unpack, stored[1], FORMAT) or {format = FORMAT, times = {}, amounts = {}, line = {},
    last = 1, stated = 0, swept = 0, entries = 0, demand = 0, span = 0, demanded = 0, paced = 0, spare = 0, returns = 0}
  -- The lowest rate that any replica has stated lately holds for all.
  if log.by == replica or now - log.stated > DISPUTE or ask.calls * log.millis <= log.calls * ask.millis then
    log.calls, log.millis, log.by, log.stated = ask.calls, ask.millis, replica, now
  end
  -- A delay of this much wastes little of the period.
  local soon, has_leases = clamp(floor(log.millis / 10), 100, RENEWAL), stored[3]
  local pause = (has_leases or next(log.line)) and max(soon, log.entries) or max(3 * RENEWAL, log.millis / 16)
  if math.abs(now - log.swept) >= pause then
    sweep(key, log)
    stored[2] = redis.call('HGET', key, 'drawn:' .. replica)
  end
  local entry = decode(cmsgpack.unpack, stored[2], FORMAT)
  local waiting = before(log.line, math.huge)
  if entry and entry.lapses >= log.swept then move(log.line, entry.places, -1) end
  log.spare = now < log.returns and max(0, log.spare - (entry and entry.spare or 0)) or 0

  local answer = {was_lost = ask.is_known and not entry, limit = floor(log.calls * ask.millis / log.millis),
    granted = 0, for_low = 0, accepted = 0, turn = RENEWAL}
  -- A long line has few numbers, so calls that come close together may go in either order.
  answer.number = log.last + (32 * (log.line[log.last] or 0) >= waiting and 1 or 0)
  if answer.was_lost then ask.wants, ask.ahead = {}, {0, 0} end
  local places, spare = draw(log, reconcile(log, entry, ask), ask, answer)
  move(log.line, places, 1)
  if spare > 0 then log.spare, log.returns = log.spare + spare, now + ask.leeway + RETURN end
  -- A turn comes sooner if waiters ahead leave, so the replica asks once more shortly before it.
  answer.renewal = answer.turn <= soon and answer.turn or min(RENEWAL, ceil(answer.turn * 3 / 4))
  local held = ask.held + answer.granted
  entry = {format = FORMAT, at = now, life = ask.life, total = ask.total, held = held, stamp = record(log, now + ask.leeway, held, true),
    spare = spare, places = places, lapses = now + answer.renewal + 3 * soon, told = text}
  redis.call('HSET', key, 'log', cmsgpack.pack(log), 'drawn:' .. replica, cmsgpack.pack(entry))
  -- Only this clears away a rate that nobody uses any more, so the store's ACL may forbid it.
  local newest = max(now, log.times[#log.times] or 0)
  redis.pcall('PEXPIRE', key, string.format('%d', newest - now + log.millis + 2 * KEPT))
  return cjson.encode(answer)
end

-- The first answer changes when the store is emptied. Writing it fails at once if the store is full.
local answers = {redis.call('HGET', KEYS[1], 'began') or string.format('%d', now)}
redis.call('HSET', KEYS[1], 'began', answers[1])
for i = 2, #KEYS do answers[i] = serve(KEYS[i], ARGV[i]) end
return answers
