# Wordings from which the demo's tasks are generated. They and their labels are model-written.
# Each wording is dealt to one of memory, evolve, held-out and dev, so that they share no wording.
slots:
  city: [Lisbon, Nairobi, Osaka, Denver, Tallinn, Quito, Perth, Lyon, Halifax, Jaipur]
  day: [today, tomorrow, this weekend, next week, tonight, on Friday]
  person: [my manager, the landlord, my sister, the plumber, our accountant, the new intern]
  minutes: [five, ten, twelve, twenty, forty, ninety]
  music: [jazz, piano, reggae, folk, techno, opera]
  language: [French, Korean, Swahili, Polish, Greek, Hindi]
  phrase: [good morning, thank you, where is the station, the bill please, see you soon]
  number: ["17", "48", "260", "93", "512", "75"]
  food: [pizza, sushi, tacos, noodles, curry, falafel]
  place: [the airport, the museum, the harbour, the library, the stadium, the old town]
tools:
  get_weather:
    - What is the weather in {city} {day}?
    - Will it rain in {city} {day}?
    - How cold will it get in {city}?
    - Give me the forecast for {city}
    - Do I need an umbrella {day}, or will it stay sunny?
    - Is it snowing or windy in {city} right now?
    - Check the temperature outside in {city}
    - I wonder if the weather stays dry {day}
    - Any rain or snow forecast {day}?
    - Tell me how warm and sunny {city} is
    - Should we expect wind and storms {day}?
    - Current temperatures around {city}, please
    - Will the sun be out in {city} {day}?
    - How hot does it get {day}?
    - Is a storm heading for {city}?
    - What does the forecast say for {day}?
    - Should I pack a coat for the weather in {city}?
    - Are we getting rain in {city} this afternoon?
    - How strong is the wind in {city}?
    - Will temperatures drop below freezing {day}?
  send_email:
    - Send an email to {person} about the invoice
    - Write to {person} that I am running late
    - Reply to the last message from {person}
    - Forward the report to {person}
    - Mail {person} the signed contract
    - Draft a note to {person} with the slides attached
    - Let {person} know by email that I agree
    - Could you message {person} about the keys?
    - Attach the receipt and send it to {person}
    - I owe {person} a written reply
    - Try emailing {person} a short apology
    - Get a thank-you note sent to {person}
    - Email {person} the minutes of the meeting
    - Send {person} a message that I am ill
    - Write a short reply to {person}
    - Please forward my last email to {person}
    - Drop {person} a note about the schedule
    - Compose a mail to {person} asking for a quote
    - Send the attached photo to {person}
    - Tell {person} in writing that the date has changed
  set_timer:
    - Set a timer for {minutes} minutes
    - Wake me up in {minutes} minutes
    - Start a countdown of {minutes} seconds
    - Ring an alarm after {minutes} minutes
    - Remind me in {minutes} minutes to check the oven
    - Beep when {minutes} seconds have passed
    - I need a {minutes} minute timer for the eggs
    - Count down from {minutes} and then ring
    - Sound the alarm {minutes} minutes from now
    - Give me a reminder once {minutes} minutes are up
    - Time my nap for {minutes} minutes
    - Alert me after {minutes} seconds
    - Start a {minutes} minute timer
    - Set an alarm for {minutes} minutes from now
    - Remind me about the laundry in {minutes} minutes
    - Begin counting down {minutes} minutes
    - Ring in {minutes} seconds
    - Put {minutes} minutes on the timer for my tea
    - I want an alert when {minutes} minutes are over
    - Wake me after a {minutes} minute rest
  play_music:
    - Play some {music} music
    - Put on a {music} playlist
    - I want to listen to {music} songs
    - Shuffle my favourite {music} album
    - Turn on the {music} radio station
    - Queue the next {music} track
    - Let me hear a {music} song
    - Start playing something like {music}
    - Find an album of {music} and play it loud
    - Some quiet {music} tracks would be nice
    - Resume the {music} I was listening to
    - Stream {music} music on the speakers
    - Play a {music} song for me
    - I feel like hearing some {music}
    - Put some {music} music on in the kitchen
    - Start my {music} playlist
    - Skip to another {music} track
    - Tune the radio to {music}
    - Can we listen to a {music} album?
    - Keep playing {music} songs all evening
  translate_text:
    - Translate '{phrase}' into {language}
    - How do you say '{phrase}' in {language}?
    - What is the {language} word for '{phrase}'?
    - Give me '{phrase}' in the {language} language
    - I need a {language} translation of this letter
    - What does this {language} sentence mean in English?
    - Put this paragraph into {language}
    - Say '{phrase}' the way a {language} speaker would
    - Help me with translating a {language} menu
    - Turn these words from {language} to English
    - Explain the meaning of a {language} phrase
    - Can this sentence be translated to {language}?
    - Translate my reply into {language}
    - How would I say '{phrase}' to a {language} friend?
    - I need the {language} for '{phrase}'
    - What is this {language} sign in English?
    - Give me a translation of '{phrase}'
    - Rewrite this paragraph in the {language} language
    - What do these {language} words mean?
    - Please say '{phrase}' in {language}
  calculate:
    - What is {number} times {number}?
    - Add {number} and {number}
    - Divide {number} by {number}
    - Work out {number} percent of {number}
    - Calculate the square root of {number}
    - Multiply {number} with {number}, then subtract one
    - How much is {number} plus {number} minus two?
    - Compute {number} divided by {number}
    - Find the sum of {number} and {number} squared
    - Subtract {number} from {number} for me
    - What percentage of {number} is {number}?
    - Tell me {number} multiplied by {number}
    - What is {number} plus {number}?
    - Calculate {number} minus {number}
    - How much is {number} divided by {number}?
    - Work out the square of {number}
    - Give me the sum of {number} and {number}
    - Compute ten percent of {number}
    - Multiply {number} by itself
    - Add {number} to {number} and halve it
  order_food:
    - Order {food} for dinner
    - I am hungry, get {food} delivered
    - Have a restaurant bring {food} {day}
    - Get me takeaway {food} for lunch
    - Buy two portions of {food} with delivery
    - We would like to eat {food} at home
    - Place an order for a meal of {food}
    - Can someone deliver {food} to the office?
    - Lunch for four, {food} if possible
    - Feed us {food} from the nearest restaurant
    - Sort out dinner, we fancy eating {food}
    - Repeat my usual {food} takeaway
    - Order me some {food}
    - Get {food} delivered for the whole family
    - I would like {food} for dinner {day}
    - Find a restaurant that delivers {food}
    - We are hungry, order {food}
    - Arrange a takeaway of {food}
    - Have {food} brought over for lunch
    - I want a meal of {food} sent to my door
  get_directions:
    - How do I get to {place}?
    - Show the fastest route to {place}
    - Navigate to {place} and avoid traffic
    - Give me walking directions to {place}
    - Which way do I drive to reach {place}?
    - How far is {place} on the map?
    - Find a cycling route from here to {place}
    - Guide me on the shortest way to {place}
    - Start navigation towards {place}
    - I am lost, which road leads to {place}?
    - Map a walk to {place}
    - Driving directions for {place}, please
    - What is the best route to {place}?
    - Give me directions from home to {place}
    - Navigate me back to {place}
    - Which road should I take for {place}?
    - Show {place} on the map and how to walk there
    - How can I drive to {place} without traffic?
    - Lead the way to {place}
    - How far is the drive to {place}?
