<?php
// PHP has no threads, so each client is a process.
const CLIENTS = 6;
const ROUNDS = 12;
const INSERT = 'INSERT INTO items (owner, label) VALUES (?, ?)';

function same($actual, $expected)
{
    if ($actual !== $expected) {
        throw new Exception('got ' . json_encode($actual) . ', expected ' . json_encode($expected));
    }
}

// The statement is freed on return, which sends DEALLOCATE.
function column(PDO $pdo, string $sql, ...$args): array
{
    $statement = $pdo->prepare($sql);
    $statement->execute($args);
    return array_column($statement->fetchAll(PDO::FETCH_NUM), 0);
}

function compareInsertIds(PDO $pdo, int $me, ?string $sequence)
{
    $kept = $pdo->prepare(INSERT);
    $ids = [];
    for ($n = 0; $n < 60; $n++) {
        match ($n % 3) {
            0 => $kept->execute([$me, "$me/$n"]),
            1 => $pdo->prepare(INSERT)->execute([$me, "$me/$n"]),
            2 => $pdo->exec("INSERT INTO items (owner, label) VALUES ($me, '$me/$n')"),
        };
        if ($n % 10 === 9) {
            // An application may do other things before it asks.
            usleep(30000);
            same(column($pdo, 'SELECT id FROM shapes'), [1]);
        }
        $ids["$me/$n"] = (int) $pdo->lastInsertId($sequence);
    }
    same($ids, $pdo->query("SELECT label, id FROM items WHERE owner = $me ORDER BY id")->fetchAll(PDO::FETCH_KEY_PAIR));
}

function checkLastInsertId(PDO $pdo, int $me)
{
    compareInsertIds($pdo, $me, null);
}

function checkLastInsertIdOfSequence(PDO $pdo, int $me)
{
    compareInsertIds($pdo, $me, 'items_id_seq');
}

function checkLastInsertIdAfterAnotherInsert(PDO $pdo, int $me)
{
    for ($n = 0; $n < 60; $n++) {
        [$item] = column($pdo, INSERT . ' RETURNING id', $me, "$me/$n");
        [$event] = column($pdo, 'INSERT INTO events DEFAULT VALUES RETURNING id');
        same((int) $pdo->lastInsertId('events_id_seq'), $event);
        same((int) $pdo->lastInsertId('items_id_seq'), $item);
    }
}

function checkLastInsertIdAfterAPause(PDO $pdo, int $me)
{
    // On a saturated pool, the long hold is for statements that the question has followed before.
    [$item] = column($pdo, INSERT . ' RETURNING id', $me, "first $me");
    same((int) $pdo->lastInsertId(), $item);
    [$item] = column($pdo, INSERT . ' RETURNING id', $me, "$me");
    usleep(300000);
    same((int) $pdo->lastInsertId(), $item);
}

function checkPreparingUnderOwnSettings(PDO $pdo, int $me)
{
    $pdo->exec("SET search_path = home$me");
    $kept = $pdo->prepare("SELECT owner + $me + ? FROM whose");
    for ($n = 0; $n < ROUNDS; $n++) {
        $kept->execute([$n]);
        same($kept->fetchColumn(), 2 * $me + $n);
        same(column($pdo, 'SELECT owner + ? FROM whose', $n), [$me + $n]);
    }
}

function checkTransactions(PDO $pdo, int $me)
{
    for ($n = 0; $n < ROUNDS; $n++) {
        // Prepared outside the transaction and freed inside, where a failed DEALLOCATE would spoil it.
        $earlier = $pdo->prepare('SELECT 1');
        $earlier->execute();
        $pdo->beginTransaction();
        unset($earlier);
        column($pdo, INSERT, $me, "$me/$n");
        $id = (int) $pdo->lastInsertId();
        $pdo->exec('SAVEPOINT attempt');
        try {
            column($pdo, INSERT, $me, "$me/$n");
            throw new Exception('a duplicate was accepted');
        } catch (PDOException $error) {
            same($error->getCode(), '23505');
        }
        $pdo->exec('ROLLBACK TO attempt');
        $pdo->commit();
        same(column($pdo, 'SELECT id FROM items WHERE label = ?', "$me/$n"), [$id]);
    }
}

function checkScrollingCursor(PDO $pdo, int $me)
{
    $cursor = $pdo->prepare("SELECT generate_series($me, 100)", [PDO::ATTR_CURSOR => PDO::CURSOR_SCROLL]);
    $cursor->execute();
    for ($n = ROUNDS; $n > 0; $n--) {
        same($cursor->fetch(PDO::FETCH_NUM, PDO::FETCH_ORI_ABS, $n), [$me + $n - 1]);
    }
}

[, $url, $check] = $argv;
for ($me = 0; $me < CLIENTS; $me++) {
    if (pcntl_fork() === 0) {
        ['host' => $host, 'port' => $port, 'path' => $path, 'user' => $user, 'pass' => $password] = parse_url($url);
        $check(new PDO("pgsql:host=$host;port=$port;dbname=" . substr($path, 1), $user, $password), $me);
        exit;
    }
}
$passed = 0;
while (pcntl_wait($status) > 0) {
    $passed += $status === 0;
}
same($passed, CLIENTS);
