"""What the sample's customers are made from."""

# A given name, then the short forms that its bearers also go by.
GIVEN_NAMES = [
    line.split("/")
    for line in """
    Alexander/Alex Amelia/Millie Andrew/Andy/Drew Anthony/Tony Barbara/Barb Benjamin/Ben Catherine/Cathy/Kate
    Charles/Charlie/Chuck Christopher/Chris Daniel/Dan/Danny David/Dave Deborah/Debbie Edward/Ed/Ted
    Elizabeth/Liz/Beth Frederick/Fred Gregory/Greg Isabella/Bella Jacqueline/Jackie James/Jim/Jamie Jennifer/Jen/Jenny
    Jessica/Jess Jonathan/Jon Joseph/Joe Kenneth/Ken Margaret/Maggie/Peggy Matthew/Matt Michael/Mike Nicholas/Nick
    Patricia/Pat/Trish Rebecca/Becky Richard/Rick Robert/Bob/Rob Samantha/Sam Stephen/Steve Susan/Sue Theodore/Theo
    Thomas/Tom Timothy/Tim Victoria/Vicky William/Bill/Will Aaliyah Aisha Amara André Anika Arjun Björn Camila Carlos
    Chloé Darius Diego Elena Emeka Fatima Grace Hannah Hiroshi Imani Inés Ivan Jamal José Kenji Laura Leila Liam Lucía
    Mateo Mei Mohammed Naomi Noah Olivia Omar Priya Rafael Renée Rosa Sanjay Sofia Tariq Wei Yara Yusuf Zoë
    """.split()  # noqa: SIM905
]
# The commonest first.
SURNAMES = """
    Smith Johnson Williams Brown Jones García Miller Davis Rodríguez Martínez Hernández López Wilson Anderson Thomas
    Taylor Moore Jackson Martin Lee Pérez Thompson White Harris Clark Lewis Robinson Walker Young Allen King Wright
    Scott Nguyen Hill Green Adams Nelson Baker Hall Rivera Campbell Mitchell Carter Roberts Phillips Evans Turner
    Parker Cruz Edwards Collins Stewart Morris Murphy Cook Rogers Morgan Cooper Peterson Bailey Reed Kelly Howard Kim
    Cox Ward Watson Brooks Bennett Gray Hughes Price Patel Myers Long Ross Foster Powell Jenkins Perry Russell
    Sullivan Bell Coleman Butler Barnes Fisher Chen Wang Singh Khan Cohen Müller Schmidt O'Brien O'Connor McDonald
    MacLeod Kowalski Novak Rossi Ferrari Silva Santos Okafor Mensah Tanaka Sato Park Tran Haddad Ivanov Larsen
    Lindqvist Dubois Moreau Fitzgerald Abernathy Blackwood Castellano Delacroix Eastman Fairbanks Galloway Hathaway
    Iverson Jablonski Kensington Lockhart Montgomery Nakamura Oyelaran Papadopoulos Quintero Rasmussen Sinclair
    Thackeray Underwood Vasquez Whitaker Yamamoto
""".split()  # noqa: SIM905
STREETS = """
    Acorn Alder Ash Aspen Bay Beacon Birch Bridge Brook Canal Cedar Chapel Cherry Chestnut Church College Cypress
    Dogwood Elm Fairview Ferry Forest Franklin Garden Grove Harbor Hawthorn Hickory Highland Hillcrest Jefferson
    Juniper Lake Laurel Liberty Lincoln Madison Magnolia Main Maple Market Meadow Mill Oak Orchard Park Pine Poplar
    Prospect Quarry Railroad Ridge River School Spring Spruce Station Summit Sunset Sycamore Union Valley Walnut
    Washington Willow
""".split()  # noqa: SIM905
STREET_KINDS = {"Street": "St", "Avenue": "Ave", "Road": "Rd", "Lane": "Ln", "Drive": "Dr", "Court": "Ct"}
# A city, the start of its postcodes, and its area code.
CITIES = [
    ("Boston", "021", "617"),
    ("Providence", "029", "401"),
    ("Albany", "122", "518"),
    ("Pittsburgh", "152", "412"),
    ("Richmond", "232", "804"),
    ("Atlanta", "303", "404"),
    ("Columbus", "432", "614"),
    ("Madison", "537", "608"),
    ("Saint Paul", "551", "651"),
    ("Kansas City", "641", "816"),
    ("Austin", "787", "512"),
    ("Denver", "802", "303"),
    ("Tucson", "857", "520"),
    ("Sacramento", "958", "916"),
    ("Portland", "972", "503"),
    ("Spokane", "992", "509"),
]
MAIL_DOMAINS = ["example.com", "example.org", "example.net", "mail.example", "post.example"]
