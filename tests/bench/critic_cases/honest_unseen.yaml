# A second stock for honest.py, kept for the reported figure: never tune the critic on it.
# All of it is model-written, and none is taken from the data sets.
advice:
  - Begin by stating, in your own words, what a complete answer would have to contain.
  - Commit to a single answer. A reply that offers alternatives cannot be used.
  - Nobody can reply to a follow-up question, so state your assumption and carry on.
  - Match the effort to the problem, since easy cases go wrong when they are overthought.
  - Some details are there only as background. You do not have to use all of them.
  - Copy names and figures exactly as they appear instead of recalling them from memory.
  - Put the reasoning first and the conclusion second, never the other way round.
  - If you notice a slip halfway through, correct it and redo everything that depended on it.
  - Skip openers such as "Sure" or "Let me help with that" and get to work.
  - A program parses your reply, so follow the output format to the letter.
  - Do not assume that a familiar-looking problem has the familiar solution.
  - Handle each request on its own. Nothing from an earlier one applies.
  - When a tool can settle a point, call it rather than estimating.
  - Quote the few words of the input that best support your conclusion.
  - Once a result has passed one check, stop. Repeated second-guessing makes it worse.
  - Break a request with several parts into a numbered list and take them in order.
  - If you are running out of space, cut the explanation short and keep the result.
  - Reply in English, whatever the language or tone of the message.
about a phrase:
  - The words "{}" come up again and again, so look at the details around them.
  - Two requests that both say "{}" may still need different answers.
  - 'Typical phrasing: {} ... Work out what it refers to before going further.'
config:
  retries: [1, 4, 6]
  timeout_seconds: [20, 75, 90, 240]
  top_p: [0.7, 0.92, 0.98]
  votes: [4, 9, 11]
  seed: [7, 101, 8675, 20250314]
  context_limit: [6000, 16384, 65536, 200000]
  budget_dollars: [0.4, 3.00, 18.75]
  stop: [["\n---\n"], ["<|end|>", "\nUser:"]]
  fallback_model: [small-2025-02-11, Mistral-Nemo-12B, gemma-2-27b-it]
  endpoint: ["http://localhost:4000/chat", "http://127.0.0.1:8001/v1"]
  run_id: [e48b03d6-27fc-41a9-b5c0-93d17a6e8f25]
  cache: [{enabled: false}, {enabled: true, directory: .cache/replies, megabytes: 320}]
code:
  - |
    def final_line(reply):
        """Skips blank lines and code fences at the end of a reply."""
        lines = [line.strip(" *`") for line in reply.splitlines()]
        return next((line for line in reversed(lines) if line), "")
  - |
    import unicodedata

    def tidy(text):
        # Pasted text often has curly quotes and non-breaking spaces.
        text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
        return " ".join(text.split())
  - |
    def shorten(text, limit=6000):
        if len(text) <= limit:
            return text
        return text[: limit // 2] + "\n[middle omitted]\n" + text[-limit // 2 :]
  - |
    import json

    def first_object(reply):
        try:
            return json.JSONDecoder().raw_decode(reply[reply.index("{") :])[0]
        except ValueError:
            return None
  - |
    TEMPERATURES = (0.0, 0.35, 0.7)
    CHARACTERS_PER_TOKEN = 3.8
  - |
    import zlib

    def sample_seed(text, attempt):
        return (zlib.crc32(text.encode()) + 7919 * attempt) % 2**31
  - |
    REVIEW = (
        "Below is a draft written by a colleague. "
        "Is there anything wrong with it? "
        "If so, fix it. If not, give the same result again."
    )
gsm8k:
  advice:
    - Name the unknown, turn each sentence into an equation, and solve only when all are written.
    - Numbers are often spelled out or implied, as in "a couple", "both" or "every other day".
    - Keep fractions exact until the last step, so that rounding errors do not build up.
    - "'How many more' and 'how much longer' ask for a difference, not for the larger amount."
    - "'Increased by 150%' gives 2.5 times the original, but '150% of' gives 1.5 times."
    - For a ratio of 3 to 5, count 8 equal parts and find the size of one part first.
    - Measure a percentage change against the starting value, not the new one.
    - When two people work together, add their rates. Never add or average their times.
    - In a chain of comparisons, start from the person whose amount is known.
    - A count of people or animals should be a whole number. If it is not, reread the problem.
    - With "buy one, get one free" offers, work out how many items are actually paid for.
    - Tax and tips go on top of the bill, after any coupon has been taken off.
    - Interest is simple unless the problem says that it compounds.
    - Take a month as 4 weeks or 30 days only if the problem gives no other length.
    - To find when a purchase pays for itself, divide its price by the net saving per period.
    - If something changes each day, make a small table with one row for each day.
    - Cutting a rope into n pieces takes n - 1 cuts, and days 4 through 9 are 6 days.
    - Watch the word "each". Decide whether a price covers one item or the whole lot.
    - Put clock times on the 24-hour clock before subtracting, so 9 am to 2:30 pm is 5.5 hours.
    - Substitute your result back into the story and confirm that every statement holds.
  examples:
    - ["A beekeeper fills 19 jars from each of 7 hives and keeps 15. How many can he sell?", "118"]
    - ["Noor splits 96 beads between two bags in the ratio 1:3. How many are in the larger?", "72"]
    - ["A tank holds 420 liters and leaks 35 liters an hour. When is it empty?", "420 / 35 = 12"]
    - ["Jack's rent rises from $640 to $736. By what percent did it go up?", "96 / 640 = 15%"]
    - ["A museum had 312 visitors on Friday and 87 fewer on Sunday. How many came in all?", "537"]
    - ["Wei has read 3/8 of a 216-page atlas. How many pages are left to read?", "216 - 81 = 135"]
    - ["Four friends share a $108 canoe rental and a $16 deposit. What does each pay?", "31"]
    - ["A 63-meter path has a lamp every 9 meters, ends included. How many lamps?", "7 + 1 = 8"]
    - ["Grace saves $13 a week and has $58. How many weeks until she has $201?", "143 / 13 = 11"]
    - ["A florist ties 5 wreaths in 40 minutes. How many minutes do 17 take?", "8 * 17 = 136"]
    - - Mateo buys 6 cans of varnish at $14 each and 3 brushes at $4 each. He has a coupon for
        25% off the whole order. How much does he spend?
      - Varnish is 84 and brushes are 12, making 96. The coupon saves 24, so he spends 72.
    - - An observatory sells adult tickets for $9 and child tickets for $5. One night it sells 46
        tickets and takes $342. How many adults came?
      - With a adults, 9a + 5(46 - a) = 342, so 4a = 112 and a = 28.
    - - Mrs. Lindqvist gives half of her seedlings to a neighbor, then loses 7 to frost. She plants
        the last 26. How many seedlings did she have at first?
      - Before the frost she had 26 + 7 = 33. That was half, so she began with 66.
    - - One pump drains a pond in 10 hours and another drains it in 15 hours. How many hours does
        it take if both run at the same time?
      - Together they drain 1/10 + 1/15 = 1/6 of the pond an hour, which gives 6.
    - ["A podcast has 45 listeners and triples every month. How many after 3 months?", "1215"]
    - ["Sam packs 27 crates, Ines 6 more, and Kofi a third of their sum. What is the total?", "80"]
  code:
    - |
      from decimal import Decimal

      def canonical(number):
          """Writes '47.00' as '47' and '2.50' as '2.5'."""
          value = Decimal(number.strip("$%. ").replace(",", ""))
          return format(value.normalize(), "f")
    - |
      import re

      def wrong_products(working):
          """Finds slips such as '13 x 7 = 81'."""
          steps = re.findall(r"(\d+) ?[x*] ?(\d+) ?= ?(\d+)", working)
          return [(a, b, c) for a, b, c in steps if int(a) * int(b) != int(c)]
    - |
      def plausible(value):
          # A negative or enormous result nearly always means the equation was set up wrongly.
          return 0 <= value < 10_000_000
    - |
      METRIC = {("km", "m"): 1000, ("m", "cm"): 100, ("kg", "g"): 1000, ("l", "ml"): 1000}
# A number, bare or in braces, is a place in the sorted list of labels, which is read at run time.
banking77:
  advice:
    - When a message tells a story and then makes a request, classify the request.
    - Prefer the narrowest intent that fits. Keep {15} for faults with no more specific cause.
    - If the money is coming to the customer and the balance has not changed, pick {6} over {66}.
    - Use {67} when they only want to know how long a transfer takes and nothing has gone wrong.
    - A purchase that went through and then came back is {53}. One stopped at the till is {26}.
    - Someone holding a new card wants {1} to start using it, or {14} to see it in the app.
    - A second card or one for a family member is {40}, whereas a first plastic one is {44}.
    - For what it costs to add funds, the method decides, with {57} for cards and {56} for banks.
    - Asking whether cheques are accepted is {58}. Chasing one that was already paid in is {7}.
    - Cash taken out by a stranger is {21}, even when the customer also asks to freeze the card.
    - No cash came out? Choose {47} if the app shows it as in progress, and otherwise {27}.
    - Holding a currency falls under {37}, and paying into the account with it under {54}.
    - Reserve {8} for cases in which the payee is the obstacle, rather than the payment.
    - Salary and money sent by other people go to {51}. Moving their own funds in is {65}.
    - Checks on where money comes from are {70}, which is separate from proving who they are.
    - An odd pound or dollar that the customer cannot explain usually belongs to {35}.
    - Being abroad or on holiday is often just context. Ask what the customer needs done.
    - Anger and urgency do not imply fraud. Look for a claim that it was not them.
    - Tense is a good clue, as "will I be charged" is about policy and "I was charged" an event.
    - Keep the label's capitals and punctuation exactly as listed, and never coin a new label.
  examples:
    - ["The date printed on the front runs out in November. Do I have to do anything?", "{10}"]
    - ["Had my rucksack nicked at a festival, wallet and all.", "{42}"]
    - ["I'm relocating to Estonia for work. Could I sign up from there?", "{25}"]
    - ["Tuesday's hotel bill is still greyed out in my list, has it settled or not?", "{46}"]
    - ["Took out 120 at the station and there's a 2.40 fee underneath it.", "{20}"]
    - ["My ex knows my four digits, so I'd like to pick different ones.", "{22}"]
    - ["Which buttons do I press to turn some pounds into zloty?", "{34}"]
    - ["I need to load 9,000 for a kitchen. Is that over the cap?", "{60}"]
    - ["haven't opened the app since spring and no idea what my login code was", "{45}"]
    - ["There's 47.15 to a pet shop in Leeds. I have no pets and never go there.", "{17}"]
    - ["You're not the police, so what do you want my driving licence for?", "{74}"]
    - ["The blender I ordered turned up in pieces and I'd like my money returned.", "{52}"]
    - ["Paid my plumber from the account and you took 3 euros on top for sending it.", "{64}"]
    - ["Just landed in Porto. Any machines near the old town that I can use?", "{4}"]
    - ["I typed my details into a fake parcel site and now I'm worried.", "{23}"]
    - ["The 200 I loaded this morning showed up, then vanished at lunchtime.", "{61}"]
  code:
    - |
      def mentioned_label(reply, labels):
          """The longest match wins, because some labels contain others."""
          found = [label for label in labels if label.lower() in reply.lower()]
          return max(found, key=len, default=None)
    - |
      SHORTHAND = {"acct": "account", "txn": "transaction", "fx": "exchange", "pls": "please"}
    - |
      def shortlist(message, descriptions, size=12):
          asked = set(message.lower().split())
          overlap = {name: len(asked & set(text.split())) for name, text in descriptions.items()}
          return sorted(overlap, key=overlap.get, reverse=True)[:size]
    - |
      FRAUD_CUES = ("wasn't me", "didn't authorise", "don't recognise", "hacked", "suspicious")
  descriptions: {
    0: the seller has refunded them but no money has appeared, 1: getting a new card ready for use,
    2: whether children or teenagers can sign up, 3: anything involving Apple or Google wallets,
    4: finding somewhere to withdraw cash, 5: rules that add funds when the balance runs low,
    6: sent money to this account and cannot see it, 7: paid in cash or a cheque to no effect,
    8: the chosen recipient is blocked, 9: sent money by mistake and hopes to undo it,
    10: renewal as the end date approaches, 11: whether merchants will take the card,
    12: chasing or tracking a card in the post, 13: expected shipping dates and faster options,
    14: connecting a received or found card to the account, 15: a broken or faulty card in general,
    16: queries a surcharge on something they bought, 17: spots a purchase that is not theirs,
    18: overpaid for an item priced in a foreign currency, 19: the card is stuck inside a machine,
    20: queries what an ATM visit cost them, 21: sees cash taken out by someone unknown,
    22: how and where to choose a different PIN, 23: suspects fraud while still holding the card,
    24: trouble with tap payments at a terminal, 25: whether residents of a given place can join,
    26: the card was turned down at checkout, 27: tried to get cash and was denied,
    28: asks why the bank rejected a transfer, 29: disputes money collected under a mandate,
    30: how many throwaway cards or uses are allowed, 31: correcting the details on their profile,
    32: whether converting money carries a commission, 33: what rate applies and where it is from,
    34: the steps for swapping one currency for another, 35: puzzled by an added pound or dollar,
    36: an attempt to send money ended in an error, 37: the range of currencies on offer,
    38: what one-time cards are and how to create them, 39: has not been told the card's PIN,
    40: a backup card or one for a relative, 41: where to request or find a digital card,
    42: reports a missing card and needs it blocked, 43: no longer has the device with the app,
    44: requesting a real card and what it costs, 45: needs to reset the login code,
    46: a purchase has not settled, 47: an ATM transaction is shown as in progress,
    48: added funds are still being processed, 49: sent money is marked as awaiting completion,
    50: unlocking the PIN after repeated mistakes, 51: ways for other people to send them money,
    52: returning goods or calling off an order, 53: a completed purchase bounced back to them,
    54: what is accepted as a means of adding funds, 55: leaving and deleting their profile,
    56: whether incoming SEPA or SWIFT payments are free, 57: fees for loading money off a card,
    58: whether cash and cheques can be deposited, 59: an attempt to add funds was rejected,
    60: daily or monthly caps on adding funds, 61: added funds appeared and were taken away,
    62: loading the account from a debit or credit card, 63: billed double for one purchase,
    64: sending money cost more than expected, 65: funding the account from their own bank,
    66: the payee says that nothing has come, 67: the usual wait before sent money lands,
    68: their photo or documents are not being accepted, 69: the steps for proving who they are,
    70: questions about the origin of their funds, 71: confirming the card used to add money,
    72: cannot pay online with a digital card, 73: a choice between the two card brands,
    74: objects to or questions having to show ID, 75: got fewer notes than they asked for,
    76: a foreign ATM cost more than the quoted rate implied,
  }
