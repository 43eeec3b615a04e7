-- Every operation on one record: a hash with the fields version, fingerprint, owner, lease_until
-- (milliseconds on this server's clock) and, once the request is done, outcome.
local VERSION = '1'
local key = KEYS[1]
local operation, owner, lease, retention = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local lease_until = string.format('%d', now + lease)
local lifetime = string.format('%d', lease + retention)

local version, fingerprint, holder, held_until, outcome =
  unpack(redis.call('HMGET', key, 'version', 'fingerprint', 'owner', 'lease_until', 'outcome'))
if version ~= VERSION and redis.call('EXISTS', key) == 1 then
  return redis.error_reply('ERR a stored record is damaged, or was written by a newer release')
end
local leased = version and tonumber(held_until) > now

if operation == 'claim' then
  if version then
    return { fingerprint, holder, outcome, leased and 1 or 0 }
  end
  redis.call('HSET', key,
    'version', VERSION, 'fingerprint', ARGV[5], 'owner', owner, 'lease_until', lease_until)
  redis.call('PEXPIRE', key, lifetime)
  return { ARGV[5], owner, false, 1 }
end

if outcome or holder ~= ARGV[5] or (holder ~= owner and leased) then
  return 0
end
if operation == 'release' then
  return redis.call('DEL', key)
end
-- PEXPIRE goes first: a Redis at its memory limit accepts it and then lets the script finish, so
-- a full store refuses new keys but still records the requests that it let in.
redis.call('PEXPIRE', key, lifetime)
redis.call('HSET', key, 'owner', owner, 'lease_until', lease_until)
if ARGV[6] then
  redis.call('HSET', key, 'outcome', ARGV[6])
end
return 1
