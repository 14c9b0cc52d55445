require "pg"

URL, CHECK = ARGV
CLIENTS = 6
ROUNDS = 12
INSERT = "INSERT INTO items (owner, label) VALUES ($1, $2)"

def same(actual, expected)
  raise "got #{actual.inspect}, expected #{expected.inspect}" unless actual == expected
end

def raises(kind)
  yield
rescue kind
  nil
else
  raise "expected #{kind}"
end

def value(result) = result.getvalue(0, 0)

def each_client
  Array.new(CLIENTS) { |me| Thread.new { PG.connect(URL) { |connection| yield connection, me } } }.each(&:join)
end

def each_client_in_a_process
  CLIENTS.times { |me| fork { PG.connect(URL) { |connection| yield connection, me } } }
  same Process.waitall.count { |_pid, status| status.success? }, CLIENTS
end

# The sequence that Rails sends: settings, statements a1, a2..., ";" as a ping, and DISCARD ALL as a reset.
def check_preparing_under_own_settings
  each_client do |connection, me|
    3.times do
      connection.exec("SET client_min_messages TO 'warning'")
      connection.exec("SET intervalstyle = iso_8601")
      connection.exec("SET search_path TO home#{me}")
      connection.prepare("a1", "SELECT owner + #{me} + $1 FROM whose")
      connection.prepare("a2", "SELECT $1::interval")
      ROUNDS.times do |n|
        same connection.exec(";").result_status, PG::PGRES_EMPTY_QUERY
        same value(connection.exec_prepared("a1", [n])), (2 * me + n).to_s
        same value(connection.exec_prepared("a2", ["1 day"])), "P1D"
      end
      connection.exec("DEALLOCATE a1")
      raises(PG::InvalidSqlStatementName) { connection.exec_prepared("a1", [0]) }
      connection.exec("DISCARD ALL")
      same value(connection.exec("SELECT interval '1 day'")), "1 day"
    end
  end
end

def check_transactions_and_advisory_locks
  each_client do |connection, me|
    ROUNDS.times do |n|
      sleep 0.001 until value(connection.exec("SELECT pg_try_advisory_lock(7)")) == "t"
      count = value(connection.exec("TABLE counter")).to_i
      connection.transaction do
        connection.exec_params(INSERT, [me, "#{me}/#{n}"])
        connection.exec("SAVEPOINT attempt")
        raises(PG::UniqueViolation) { connection.exec_params(INSERT, [me, "#{me}/#{n}"]) }
        connection.exec("ROLLBACK TO SAVEPOINT attempt")
        connection.exec_params("UPDATE counter SET n = $1", [count + 1])
      end
      same value(connection.exec("SELECT pg_advisory_unlock(7)")), "t"
    end
  end
  PG.connect(URL) do |connection|
    same connection.exec("SELECT n, (SELECT count(*) FROM items) FROM counter").values, [[(CLIENTS * ROUNDS).to_s] * 2]
  end
end

def check_migration
  connections = Array.new(CLIENTS) { PG.connect(URL) }
  connections.each { |connection| connection.prepare("a1", "SELECT * FROM shapes") }
  connections.first.exec("ALTER TABLE shapes ADD sides int DEFAULT 3")
  connections.each do |connection|
    raises(PG::FeatureNotSupported) { connection.exec_prepared("a1") }
    connection.exec("DEALLOCATE a1")
    connection.prepare("a2", "SELECT * FROM shapes")
    same connection.exec_prepared("a2").values, [%w[1 3]]
  end
end

def check_copy_and_listen
  each_client do |connection, me|
    connection.exec("LISTEN news#{me}")
    connection.copy_data("COPY items (owner, label) FROM STDIN") do
      500.times { |n| connection.put_copy_data("#{me}\t#{me}/#{n}\n") }
    end
    connection.exec("SELECT pg_notify('news#{me}', count(*)::text) FROM items WHERE owner = #{me}")
    heard = nil
    connection.wait_for_notify { |_channel, _pid, payload| heard = payload }
    same heard, "500"
  end
end

# These calls block every Ruby thread, so one that waited for the pool would stop the others from committing.
def check_large_objects
  each_client_in_a_process do |connection, me|
    oid = connection.lo_creat
    connection.transaction { connection.lo_write(connection.lo_open(oid, PG::INV_WRITE), me.to_s * 50_000) }
    same connection.transaction { connection.lo_read(connection.lo_open(oid), 60_000) }, me.to_s * 50_000
    connection.lo_unlink(oid)
  end
end

def check_cancel
  PG.connect(URL) do |sleeper|
    sleeper.send_query("SELECT pg_sleep(60)")
    each_client { |connection| sleep 0.001 while connection.exec("TABLE sleepers").ntuples.zero? }
    same sleeper.cancel, nil
    raises(PG::QueryCanceled) { sleeper.get_last_result }
    same sleeper.exec("TABLE sleepers").ntuples, 0
  end
end

Thread.abort_on_exception = true
send(CHECK)
